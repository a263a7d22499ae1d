"""Exports. `service.ExportJob` passes a request to `plan`, and `pipeline` writes the plan through an exporter."""
