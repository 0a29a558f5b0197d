"""The genetic algorithm, on DEAP's generate-and-update loop. It searches the objective that DP enumerates."""

import math
import operator
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
from deap import algorithms, base, tools

from sb3_uwsn.jit import inner, kernel
from sb3_uwsn.planning.choices import first_places
from sb3_uwsn.planning.objective import losses
from sb3_uwsn.planning.paper import PAPER_WEIGHT
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.schedulers.base import EnvLike, Scheduler
from sb3_uwsn.schedulers.one_step import checked, counted
from sb3_uwsn.subsets import NO_ITEM

BROOD = 3
"""Children bred for each one that is wanted, since those that were scored before are discarded."""

Score = Callable[[np.ndarray], np.ndarray]
"""The losses (1, n) of subsets (1, n, width)."""


class _Loss(base.Fitness):
    weights = (-1.0,)


class _Individual(tuple[int, ...]):
    """Different genes in rising order. A gene is a candidate's place or, past those, a blank that wakes nobody."""

    fitness: _Loss


@inner
def _holds(genes: np.ndarray, gene: int) -> bool:
    held = False
    for i in range(len(genes)):
        held |= genes[i] == gene
    return held


@inner
def _cross(child: np.ndarray, father: np.ndarray, draws: np.ndarray) -> None:
    """Uniform crossover of sets: the genes that the parents share stay, and each other one comes from either."""
    offered = int(draws[0] * len(father))
    for i in range(len(child)):
        if draws[1 + i] < 0.5 and not _holds(father, child[i]):
            while _holds(child, father[offered]):
                offered = (offered + 1) % len(father)
            child[i] = father[offered]


@inner
def _mutate(child: np.ndarray, n_genes: int, draws: np.ndarray) -> None:
    """Put a random gene in place of one of the child's, unless it holds that gene already."""
    gene = int(draws[0] * n_genes)
    if not _holds(child, gene):
        child[int(draws[1] * len(child))] = gene


@kernel
def _breed(parents: np.ndarray, n_places: int, n_genes: int, draws: np.ndarray) -> np.ndarray:
    """A child for each row of uniform draws (n, width + 9), from parents that are listed best first."""
    children = np.empty((len(draws), parents.shape[1]), np.int64)
    for c in range(len(children)):
        child = children[c]
        own = draws[c]
        mother = int(min(own[0], own[1], own[2]) * len(parents))
        father = int(min(own[3], own[4], own[5]) * len(parents))
        for i in range(len(child)):
            child[i] = parents[mother, i]
        _cross(child, parents[father], own[8:])
        _mutate(child, n_genes, own[6:])
        for i in range(1, len(child)):
            while i > 0 and child[i - 1] > child[i]:
                child[i - 1], child[i] = child[i], child[i - 1]
                i -= 1
        blank = n_places
        for i in range(len(child)):  # blanks are alike, so number them alike
            if child[i] >= n_places:
                child[i] = blank
                blank = blank + 1
    return children


class _Search(base.Toolbox):
    """One decision's (mu + lambda) search, as the toolbox of DEAP's loop. No subset is scored twice."""

    def __init__(self, score: Score, n_places: int, sizes: tuple[int, int], population: int, seed: int) -> None:
        super().__init__()
        self.register("map", operator.call)  # one call scores a whole generation
        self.score = score
        self.population = population
        self.generator = np.random.default_rng(seed)
        self.n_places = n_places
        self.width = min(sizes[1], self.n_places)
        self.n_genes = self.n_places + self.width - sizes[0]
        self.parents: list[_Individual] = []
        self.scored: set[tuple[int, ...]] = set()

    def generate(self) -> list[_Individual]:
        """New children; at first, those of random parents."""
        if self.parents:
            parents = np.array(self.parents)
        else:
            parents = self.generator.random((self.population, self.n_genes)).argsort()[:, : self.width].copy()
        draws = self.generator.random((BROOD * self.population, self.width + 9))
        brood = dict.fromkeys(map(tuple, _breed(parents, self.n_places, self.n_genes, draws).tolist()))
        children = [_Individual(genes) for genes in brood if genes not in self.scored][: self.population]
        for child in children:
            child.fitness = _Loss()
        self.scored.update(children)
        return children

    def evaluate(self, individuals: list[_Individual]) -> list[list[float]]:
        """The fitness values of a whole generation."""
        return self.score(self.places(individuals)[None]).T.tolist()

    def update(self, children: list[_Individual]) -> None:
        """The best of parents and children survive."""
        self.parents = tools.selBest(self.parents + children, self.population)

    def places(self, individuals: list[_Individual]) -> np.ndarray:
        """The subsets (n, width) that individuals stand for."""
        genes = np.array(individuals, np.int64).reshape(-1, self.width)
        return np.where(genes < self.n_places, genes, NO_ITEM)


def evolve(
    score: Score, n_places: int, sizes: tuple[int, int], population: int, generations: int, seed: int
) -> tuple[np.ndarray, int]:
    """The best subset found, padded with ``NO_ITEM`` to at most the largest size, and how many were scored."""
    search = _Search(score, n_places, sizes, population, seed)
    algorithms.eaGenerateUpdate(search, generations, verbose=False)
    return search.places(search.parents[:1])[0], len(search.scored)


def checked_effort(n_places: int, most: int, population: int | None, generations: int | None) -> tuple[int, int]:
    """The two arguments. By default both grow with the root of (places times members)."""
    size = math.sqrt(n_places * most)
    return (
        counted("population", math.ceil(1.4 * size) if population is None else population),
        counted("generations", math.ceil(1.6 * size) if generations is None else generations),
    )


class Genetic(Scheduler):
    """A genetic search for the optimum of the paper's eq. (2), scaled as for DP. It enumerates nothing.

    Each decision has a generator of its own, seeded by ``seed`` and the problem. So it depends on no other
    decision, batch or thread.

    :param weight: The paper's lambda: the weight of information against energy.
    :param population: The parents kept, and the most children scored in a generation.
    :param generations: By default both grow with the root of (candidates times members).
    :param seed: Of its own generators.
    """

    trade_off = "weight"

    def __init__(
        self,
        env: EnvLike,
        weight: float = PAPER_WEIGHT,
        population: int | None = None,
        generations: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(env)
        self.weight = checked("weight", weight, 1)
        self.seed = counted("seed", seed, least=0)
        self.population, self.generations = checked_effort(
            self.scenario.n_candidates, self.sizes[1], population, generations
        )
        self.n_decisions = self.n_scored = 0

    @property
    def subsets_per_decision(self) -> float:
        """How many different subsets a decision has scored, on average."""
        return self.n_scored / max(self.n_decisions, 1)

    def choose(self, problem: Problem) -> np.ndarray:
        objective = self.observer.paper_objective(problem, self.weight)
        chosen = first_places(objective.n_available, *self.sizes)
        for b in np.flatnonzero(objective.n_available > self.sizes[0]).tolist():
            # The order of the costs marks a problem. Unlike the costs themselves, it survives a stored observation.
            mark = zlib.crc32(problem.costs[b].astype(np.float32).argsort(kind="stable").tobytes())
            problem_of_one = partial(losses, objective.of_network(b)), int(objective.n_available[b]), self.sizes
            best, n_scored = evolve(*problem_of_one, self.population, self.generations, self.seed << 32 | mark)
            chosen[b, : len(best)] = best
            self.n_scored += n_scored
        self.n_decisions += len(chosen)
        return chosen
