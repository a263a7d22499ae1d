"""Recording, undoing, importing and exporting decisions; their history; repairs; agreement."""
