"""The filter language: parser, compiler, name validation, facets and completion."""
