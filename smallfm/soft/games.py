"""Two example MDPs that show the effect of the temperature: the monkey's maze, and the lottery."""

from dataclasses import dataclass

import numpy as np

from smallfm.soft.tabular import Array, Plan, solve

MAZE = (
    "...........",
    "...........",
    ".....#.....",
    ".....#.....",
    ".S...#...G.",
    ".....#.....",
    ".....#.....",
    "...........",
    "...........",
)
MAZE_HORIZON = 40
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))

# The lottery's actions.
SKIP = 0
BUY = 1


@dataclass(frozen=True, eq=False)
class Game:
    """An MDP with an initial distribution `start` (S,), a `terminal` mask (S,) and a horizon."""

    transitions: Array
    rewards: Array
    start: Array
    terminal: np.ndarray
    horizon: int

    def solve(self, alpha: float, backup: str = "variational", discount: float = 1.0) -> Plan:
        """Call `smallfm.soft.solve` on this MDP."""
        mdp = (self.transitions, self.rewards, self.horizon)
        return solve(*mdp, alpha, backup, discount, self.start, self.terminal)


def parse_maze(maze: tuple[str, ...] = MAZE) -> np.ndarray:
    """Return the maze's characters, (rows, columns). A state is a flat index into this array."""
    return np.array([list(row) for row in maze])


def monkey(maze: tuple[str, ...] = MAZE) -> Game:
    """Create a gridworld from S to G with walls at #. Each step has the reward −1."""
    cells = parse_maze(maze)
    transitions = np.zeros((cells.size, len(MOVES), cells.size))
    for state, (row, column) in enumerate(np.ndindex(cells.shape)):
        for action, (down, right) in enumerate(MOVES):
            target = np.ravel_multi_index((row + down, column + right), cells.shape, mode="clip")
            transitions[state, action, state if cells.flat[target] == "#" else target] = 1
    rewards = -np.ones((cells.size, len(MOVES)))
    start, terminal = (cells == "S").ravel().astype(float), (cells == "G").ravel()
    return Game(transitions, rewards, start, terminal, MAZE_HORIZON)


def lottery() -> Game:
    """Create a two-step MDP in which buying a ticket has a negative expected return.

    The first step costs 150 with a ticket and 100 without. The second costs 100, or 0 after a win,
    which has the probability 0.01.
    """
    initial, ordinary, won = range(3)
    transitions = np.zeros((3, 2, 3))
    transitions[:, :, ordinary] = 1
    transitions[initial, BUY, [ordinary, won]] = 0.99, 0.01
    rewards = np.array([[-100.0, -150], [-100, -100], [0, 0]])
    return Game(transitions, rewards, np.eye(3)[initial], np.zeros(3, bool), horizon=2)
