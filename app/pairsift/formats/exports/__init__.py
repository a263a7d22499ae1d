"""The files of an export: output directory, dataset card, checksums, zip archive and Hub upload."""
