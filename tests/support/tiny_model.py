"""A tiny Qwen3-VL with random weights, and the objective written the naive way, with none of pairsift's code."""

import io

import torch
from PIL import Image
from transformers import (
    AutoTokenizer,
    Qwen2VLImageProcessorPil,
    Qwen3VLConfig,
    Qwen3VLForConditionalGeneration,
    Qwen3VLProcessor,
)


def write_tiny_model(directory, tokenizer_directory, seed=0, image_tokens=24):
    """Screenshots are scaled down to at most `image_tokens` tokens."""
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_directory)
    # Large initial weights make a score depend clearly on every input.
    common_config = {"hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.3}
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    text = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    vision = {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
    config = Qwen3VLConfig(
        text_config=common_config | text | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config=common_config | vision | {"num_position_embeddings": 64},
        image_token_id=tokenizer.convert_tokens_to_ids("<|image_pad|>"),
        vision_start_token_id=tokenizer.convert_tokens_to_ids("<|vision_start|>"),
        vision_end_token_id=tokenizer.convert_tokens_to_ids("<|vision_end|>"),
    )
    torch.manual_seed(seed)
    Qwen3VLForConditionalGeneration(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    size = {"shortest_edge": 32 * 32, "longest_edge": image_tokens * 32 * 32}
    images = Qwen2VLImageProcessorPil(size=size, patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    images.save_pretrained(directory)
    return directory


class _ProcessorWithoutVideo(Qwen3VLProcessor):
    """Qwen's own processor. Its part for video needs torchvision."""

    def __init__(self, image_processor, tokenizer):
        super().__init__(image_processor, tokenizer)

    @classmethod
    def get_attributes(cls):
        return ["image_processor", "tokenizer", "video_processor"]

    def check_argument_for_proper_class(self, name, argument):
        pass


class NaiveScorer:
    """One full forward pass per step, with all logits, on a row as stored in the parquet file."""

    def __init__(self, directory, model=None, processor=None):
        self.model = model or Qwen3VLForConditionalGeneration.from_pretrained(directory, dtype=torch.float32)
        self.processor = processor or _ProcessorWithoutVideo(
            Qwen2VLImageProcessorPil.from_pretrained(directory), AutoTokenizer.from_pretrained(directory)
        )

    def encode_prompt(self, row, step):
        images = [Image.open(io.BytesIO(row["processed_images"][index])) for index in step["image_indices"] or ()]
        image_inputs = {"images": images} if images else {}
        return dict(
            self.processor(text=[step["prompt"]], add_special_tokens=False, return_tensors="pt", **image_inputs)
        )

    def score_step(self, row, step, prompt_tokens_scored=0):
        inputs, response = self.encode_prompt(row, step), torch.tensor([step["response_tokens"]])
        ids = inputs["input_ids"] = torch.cat([inputs["input_ids"], response], dim=1)
        inputs["attention_mask"] = torch.ones_like(ids)
        if "mm_token_type_ids" in inputs:
            inputs["mm_token_type_ids"] = torch.cat([inputs["mm_token_type_ids"], torch.zeros_like(response)], dim=1)
        logits = self.model(**{name: value.to(self.model.device) for name, value in inputs.items()}).logits[0]
        scored_token_count = response.shape[1] + prompt_tokens_scored
        logps = logits[-scored_token_count - 1 : -1].float().log_softmax(dim=-1)
        return logps.gather(1, ids[0, -scored_token_count:, None].to(logps.device)).sum()

    def score_steps(self, row, **options):
        logps = torch.stack([self.score_step(row, step, **options) for step in row["steps"]])
        return logps[: row["n_chosen_steps"]], logps[row["n_chosen_steps"] :]

    def score_sides(self, row, **options):
        with torch.no_grad():
            return [side.sum().item() for side in self.score_steps(row, **options)]

    def compute_loss(self, row, reference, beta):
        chosen, rejected = (side.sum() for side in self.score_steps(row))
        chosen_reference, rejected_reference = reference.score_sides(row)
        return -torch.nn.functional.logsigmoid(beta * ((chosen - chosen_reference) - (rejected - rejected_reference)))
