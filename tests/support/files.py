"""Detection of any modification in a directory tree."""


def read_tree_state(directory):
    paths = [directory, *directory.rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}
