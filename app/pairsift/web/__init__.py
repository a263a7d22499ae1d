"""The web app. Each route parses a request, calls a service and renders the result."""
