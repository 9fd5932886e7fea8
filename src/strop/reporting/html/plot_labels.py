"""Positions the labels of a scatter plot so that none overlaps another label or a dot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# In pixels. The layout is for the narrowest plot: a wider one only moves the labels apart.
PLOT_WIDTH, PLOT_HEIGHT, TOP_PADDING = 260, 136, 16
CHARACTER_WIDTH, ASCENT, DESCENT, DOT_RADIUS = 7.5, 12, 3, 5
MAX_FULLY_LABELLED_DOTS = 6  # with more dots, only the selected ones get a label
MAX_NAMES = 3  # in the label of coincident dots


class Dot(NamedTuple):
    name: str
    x: float  # as a percentage of the plot's size
    y: float
    score: float
    is_selected: bool


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def has_overlap(self, other: Box) -> bool:
        """Whether this box intersects `other`."""
        shares_columns = self.left < other.right and other.left < self.right
        return shares_columns and self.top < other.bottom and other.top < self.bottom


@dataclass(frozen=True)
class Label:
    text: str
    x: float  # of its dot, as a percentage
    y: float
    anchor: str  # SVG's text-anchor
    dx: float  # from its dot, in pixels
    dy: float

    @property
    def box(self) -> Box:
        width = CHARACTER_WIDTH * len(self.text)
        left = self.x * PLOT_WIDTH / 100 + self.dx
        left -= width * {"start": 0, "middle": 0.5, "end": 1}[self.anchor]
        baseline = self.y * PLOT_HEIGHT / 100 + self.dy
        return Box(left, baseline - ASCENT, left + width, baseline + DESCENT)


def lay_out_labels(dots: Sequence[Dot]) -> list[Label]:
    """Returns the labels for `dots`. Coincident dots share one label.

    The last selected dot is the best candidate, and always has a label. Any other label is omitted
    if it has no free position.
    """
    dot_boxes, labels = list(map(_get_dot_box, dots)), list[Label]()
    for group in _group_coincident_dots(dots):
        if not group[0].is_selected and len(dots) > MAX_FULLY_LABELLED_DOTS:
            continue
        positions = list(_iterate_positions(group))
        occupied = [*dot_boxes, *(label.box for label in labels)]
        free_positions = (
            label for label in positions if not any(map(label.box.has_overlap, occupied))
        )
        if label := next(free_positions, None if labels else positions[0]):
            labels.append(label)
    return labels


def _group_coincident_dots(dots: Sequence[Dot]) -> list[list[Dot]]:
    """Groups of overlapping dots. The selected dots come first, and of those the latest."""
    groups: list[list[Dot]] = []
    for dot in sorted(dots, key=lambda dot: dot.is_selected)[::-1]:
        box = _get_dot_box(dot)
        if group := next((item for item in groups if box.has_overlap(_get_dot_box(item[0]))), None):
            group.append(dot)
        else:
            groups.append([dot])
    return groups


def _iterate_positions(group: Sequence[Dot]) -> Iterator[Label]:
    """The group's label above, below and beside its first dot, where it stays inside the plot."""
    names = list(dict.fromkeys(dot.name for dot in group))
    text = ", ".join(names) if len(names) <= MAX_NAMES else f"{names[0]} and {len(names) - 1} more"
    offsets = [(anchor, 0, dy) for dy in (-9, 18) for anchor in ("middle", "end", "start")]
    for anchor, dx, dy in (*offsets, ("end", -9, 4), ("start", 9, 4)):
        label = Label(text, group[0].x, group[0].y, anchor, dx, dy)
        left, top, right, bottom = label.box
        if left >= 0 and right <= PLOT_WIDTH and top >= -TOP_PADDING and bottom <= PLOT_HEIGHT:
            yield label


def _get_dot_box(dot: Dot) -> Box:
    x, y = dot.x * PLOT_WIDTH / 100, dot.y * PLOT_HEIGHT / 100
    return Box(x - DOT_RADIUS, y - DOT_RADIUS, x + DOT_RADIUS, y + DOT_RADIUS)
