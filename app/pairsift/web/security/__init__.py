"""Authentication, authorization, request limits and path redaction."""
