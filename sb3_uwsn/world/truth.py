"""The arrays that hold the truth of a batch of worlds."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.jit import Record, as_record, borrow, inlined, inner, record
from sb3_uwsn.physics.motion import Target
from sb3_uwsn.scenario.physics import physics_fields
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site

DRIFT_MARGIN = 4.0
"""Nodes are looked for within the sensing range plus this many drift radii."""

TRUTH = record(
    seed=np.uint64,
    episode=np.int64,  # since the seed was set; for a target of a crowd, its serial
    key=np.uint64,  # of this episode
    tick=np.int64,  # steps in this episode
    time=float,  # s
    pass_time=float,  # s since the pass began
    east=float,  # the target, m
    north=float,
    depth=float,
    vx=float,  # m/s
    vy=float,
    vz=float,
    turn_rate=float,  # rad/s
    source_level=float,  # dB
    vessel=np.int64,  # of a replayed track, else -1
    sample=np.int64,
)

TRUE_NODE = record(
    east=float,  # the position that the network knows, m
    north=float,
    depth=float,
    drift_east=float,
    drift_north=float,
    drift_since=float,  # when the drift was last brought up to date, s
)


class Worlds(NamedTuple):
    """A batch of worlds. :func:`one` drops the batch axis of the fields that have one."""

    nature: Record  # (1,) the world's own parts and constants
    fixed_positions: np.ndarray  # (n_nodes, 3), or empty where each episode draws a layout
    samples: np.ndarray  # the three arrays of the site's passes
    starts: np.ndarray
    first_start: np.ndarray
    truth: Record  # (batch,) TRUTH
    nodes: np.ndarray  # (batch, n_nodes) TRUE_NODE
    cell_start: np.ndarray  # (batch, n_cells + 1): where each cell of a grid over the field begins in by_cell
    by_cell: np.ndarray  # (batch, n_nodes): the nodes, cell by cell


def _pattern(scenario: Scenario, site: Site) -> np.ndarray:
    """The positions that every episode shares; a depth of NaN is drawn for each."""
    if site.positions is not None:
        return np.array(site.positions, float)
    if scenario.layout == "random":
        return np.zeros((0, 3))
    n = site.n_nodes
    width, height = site.size
    columns = n if scenario.layout == "line" else min(n, math.ceil(math.sqrt(n * width / height)))
    row, column = np.divmod(np.arange(n), columns)
    shares = np.column_stack([(column + 0.5) / columns, (row + 0.5) / (row[-1] + 1)])
    return np.column_stack([site.centre + (shares - 0.5) * site.size, np.full(n, np.nan)])


def allocate(scenario: Scenario, site: Site, n_worlds: int) -> Worlds:
    """Worlds that have yet to be seeded and started."""
    faults = scenario.faults
    width, height = site.size.tolist()
    centre_east, centre_north = site.centre.tolist()
    reach = scenario.sensor.range + DRIFT_MARGIN * faults.drift_radius
    cell = max(reach / 2, math.sqrt(width * height / site.n_nodes), max(width, height) / site.n_nodes)
    columns, rows = math.ceil(width / cell), math.ceil(height / cell)
    nature = as_record(
        **physics_fields(scenario),
        centre_east=centre_east,
        centre_north=centre_north,
        width=width,
        height=height,
        reach=reach,
        cell=cell,
        columns=columns,
        rows=rows,
        shallowest=scenario.node_depth[0],
        deepest=scenario.node_depth[1],
        slowest=scenario.target.speed[0],
        fastest=scenario.target.speed[1],
        quietest=scenario.target.source_level_db[0],
        loudest=scenario.target.source_level_db[1],
        carries_nodes=scenario.sea.carries_nodes,
        current_east=scenario.sea.current[0],
        current_north=scenario.sea.current[1],
        current_spread=scenario.sea.current_spread,
        persistent_sd=math.radians(faults.persistent_deg),
        biased_share=faults.biased_share,
        least_bias=math.radians(faults.bias_deg[0]),
        most_bias=math.radians(faults.bias_deg[1]),
        outlier_rate=faults.outlier_rate,
        miss_rate=faults.miss_rate,
        packet_loss=faults.packet_loss,
        failure_rate=faults.failure_rate,
    )
    return Worlds(
        nature,
        _pattern(scenario, site),
        *site.passes,
        np.zeros(n_worlds, TRUTH),
        np.zeros((n_worlds, site.n_nodes), TRUE_NODE),
        np.zeros((n_worlds, columns * rows + 1), np.int32),
        np.zeros((n_worlds, site.n_nodes), np.int64),
    )


@inner
def true_target(truth: Record) -> Target:
    """The target of one world."""
    return Target(truth.east, truth.north, truth.depth, truth.vx, truth.vy, truth.vz, truth.turn_rate)


@inlined
def one(worlds: Worlds, b: int) -> Worlds:
    """World ``b`` of a batch."""
    return Worlds(
        worlds.nature[0],
        borrow(worlds.fixed_positions),
        borrow(worlds.samples),
        borrow(worlds.starts),
        borrow(worlds.first_start),
        worlds.truth[b],
        borrow(worlds.nodes)[b],
        borrow(worlds.cell_start)[b],
        borrow(worlds.by_cell)[b],
    )
