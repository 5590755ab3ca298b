"""Close in on the place where the light of the white panel has fallen to half."""

from typing import NamedTuple


class Gap(NamedTuple):
    """How close two looks must be, in either way, before the edge is interpolated between them."""

    deg: float  # ends the search at a sharp edge
    share: float  # of the white; ends it at a blunt one, whose light falls nearly in a straight line


class Bracket(NamedTuple):
    """Two looks on a line that leaves the panel, one on each side of half the white."""

    inside_deg: float  # along the line
    inside_share: float  # of the white
    outside_deg: float
    outside_share: float

    @property
    def middle_deg(self) -> float:
        return (self.inside_deg + self.outside_deg) / 2

    @property
    def crossing(self) -> float:
        """Where a straight line between the looks is at half the white: 0 at the inner, 1 at the outer."""
        return (self.inside_share - 0.5) / (self.inside_share - self.outside_share)

    def is_within(self, gap: Gap) -> bool:
        return (
            self.outside_deg - self.inside_deg <= gap.deg
            or self.inside_share - self.outside_share <= gap.share
        )

    def narrowed(self, at_deg: float, share: float) -> Bracket:
        if share > 0.5:
            return self._replace(inside_deg=at_deg, inside_share=share)
        return self._replace(outside_deg=at_deg, outside_share=share)
