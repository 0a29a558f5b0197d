"""The nodes as they really are: layout, drift and faults, and a grid that finds those near the target."""

import math

from sb3_uwsn.jit import Record, inner
from sb3_uwsn.world import noise
from sb3_uwsn.world.truth import Worlds


@inner
def cell_at(nature: Record, east: float, north: float) -> tuple[int, int]:
    """The column and row of the grid cell nearest to a point."""
    column = (east - nature.centre_east + nature.width / 2) / nature.cell
    row = (north - nature.centre_north + nature.height / 2) / nature.cell
    return int(min(max(column, 0.0), nature.columns - 1.0)), int(min(max(row, 0.0), nature.rows - 1.0))


@inner
def lay_out(world: Worlds) -> None:
    """Place the episode's nodes, and sort them by cell."""
    nature = world.nature
    nodes = world.nodes
    starts = world.cell_start
    fixed = world.fixed_positions
    key = noise.split(world.truth.key, noise.LAYOUT)
    for cell in range(len(starts)):
        starts[cell] = 0
    for i in range(len(nodes)):
        node = nodes[i]
        if len(fixed) > 0:
            node.east, node.north, node.depth = fixed[i, 0], fixed[i, 1], fixed[i, 2]
        else:
            node.east = nature.centre_east + nature.width * (noise.uniform(key, 3 * i) - 0.5)
            node.north = nature.centre_north + nature.height * (noise.uniform(key, 3 * i + 1) - 0.5)
        if len(fixed) == 0 or math.isnan(node.depth):
            node.depth = noise.between(key, 3 * i + 2, nature.shallowest, nature.deepest)
        node.drift_east = node.drift_north = 0.0
        node.drift_since = -math.inf  # so that its first offset is a draw from the stationary law
        column, row = cell_at(nature, node.east, node.north)
        starts[row * nature.columns + column] += 1
    # A counting sort: each cell's count becomes its end, and then moves back to its start.
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for i in range(len(nodes)):
        column, row = cell_at(nature, nodes[i].east, nodes[i].north)
        starts[row * nature.columns + column] -= 1
        world.by_cell[starts[row * nature.columns + column]] = i


@inner
def drift(world: Worlds, index: int) -> None:
    """Bring a node's wandering up to the present, by an exact Ornstein-Uhlenbeck step."""
    nature = world.nature
    truth = world.truth
    node = world.nodes[index]
    key = noise.split(noise.split(truth.key, noise.DRIFT), truth.tick)
    kept = math.exp((node.drift_since - truth.time) / nature.drift_time)
    fresh = math.sqrt(nature.drift_variance * (1 - kept * kept))
    node.drift_east = kept * node.drift_east + fresh * noise.normal(key, 2 * index)
    node.drift_north = kept * node.drift_north + fresh * noise.normal(key, 2 * index + 1)
    node.drift_since = truth.time


@inner
def has_failed(nature: Record, truth: Record, index: int) -> bool:
    """Whether a node has reached the end of its exponentially distributed life."""
    luck = noise.uniform(noise.split(truth.key, noise.FAULTS), 4 * index)
    return luck > math.exp(-nature.failure_rate * truth.time)


@inner
def true_bias(nature: Record, truth: Record, index: int) -> float:
    """A node's standing compass bias in this episode, rad."""
    key = noise.split(truth.key, noise.FAULTS)
    if noise.uniform(key, 4 * index + 1) >= nature.biased_share:
        return 0.0
    size = noise.between(key, 4 * index + 2, nature.least_bias, nature.most_bias)
    return math.copysign(size, noise.uniform(key, 4 * index + 3) - 0.5)
