"""A union-find structure over indices. SciPy's takes up to a second to import."""


class DisjointSet:
    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def find_root(self, index: int) -> int:
        """Returns the representative of the set that contains `index`."""
        parents = self._parents
        while parents[index] != index:
            parents[index] = index = parents[parents[index]]
        return index

    def merge_sets(self, index: int, other_index: int) -> None:
        """Joins the sets that contain `index` and `other_index`."""
        self._parents[self.find_root(index)] = self.find_root(other_index)
