"""Small tokenizers whose chat templates are shaped like those of several model families."""

from tokenizers import AddedToken

from pairsift.demo.tokenizer import save_tokenizer, train_tokenizer

_BODY = (
    "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
    "{{ p.text if p.type == 'text' else IMAGE }}{% endfor %}{% endif %}"
)
TEMPLATES = {
    # Role names as words, with a space before text.
    "words": "<s>{% for m in messages %}{{ m.role | capitalize }}:"
    "{{ '' if m.content is not string and m.content[0].type == 'image' else ' ' }}"
    + _BODY.replace("IMAGE", "'<image>'")
    + "<eou>{{ '\\n' }}{% endfor %}{{ 'Assistant:' if add_generation_prompt }}",
    # Headers, nothing between turns, and no tool role.
    "headers": "{{ bos_token }}{% for m in messages %}{{ raise_exception('no tools') if m.role == 'tool' }}"
    "<head>{{ m.role }}</head>{{ '\\n\\n' }}"
    + _BODY.replace("IMAGE", "'<boi><image><eoi>'")
    + "<eot>{% endfor %}{{ '<head>assistant</head>\\n\\n' if add_generation_prompt }}",
    "text-only": "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt }}",
}
MARKERS = ["<s>", "<eou>", "<image>", "<head>", "</head>", "<eot>", "<boi>", "<eoi>"]


def write_tokenizer(directory, template=None):
    """`template` is a key of `TEMPLATES` or Jinja source. None selects the default chat template."""
    tokenizer = train_tokenizer(["Action: Tap it. Finished. mobile_use arguments coordinate"])
    tokenizer.add_special_tokens([AddedToken(marker, normalized=False) for marker in MARKERS])
    save_tokenizer(tokenizer, directory)
    config = directory / "tokenizer_config.json"
    config.write_text(config.read_text().replace("{", '{"bos_token": "<s>",', 1))
    if template:
        (directory / "chat_template.jinja").write_text(TEMPLATES.get(template, template))
    return directory
