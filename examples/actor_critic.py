"""Asynchronous advantage actor-critic (A3C) on a corridor, with `estkit.RMSPropApplier`.

Several threads play at once. Each has its own copy of the network, and applies its gradients to
the shared one without locks.

    python examples/actor_critic.py
"""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

import estkit

v1 = tf.compat.v1

CELLS = 8  # The agent starts in cell 0, and earns 1 if it reaches the last cell in time.
MOVES_PER_EPISODE = 12
DISCOUNT = 0.9
THREADS = 4
EPISODES_PER_THREAD = 150


class Network:
    """A policy (left or right) and a value for each cell, from one hidden layer."""

    def __init__(self, name: str) -> None:
        with v1.variable_scope(name):
            hidden = tf.tanh(v1.get_variable("hidden", [CELLS, 16]))
            zeros = v1.zeros_initializer()
            self.logits = hidden @ v1.get_variable("policy", [16, 2], initializer=zeros)
            self.values = (hidden @ v1.get_variable("value", [16, 1], initializer=zeros))[:, 0]
        self.variables = v1.trainable_variables(f"{name}/")


class Worker:
    def __init__(self, index: int, shared: Network, applier: estkit.RMSPropApplier) -> None:
        self.random = np.random.default_rng(index)
        local = Network(f"worker_{index}")
        copies = [a.assign(b) for a, b in zip(local.variables, shared.variables, strict=True)]
        self.synchronise = tf.group(copies)
        self.chance_of_right = tf.nn.softmax(local.logits)[:, 1]

        self.cells = v1.placeholder(tf.int32, [None])
        self.moves = v1.placeholder(tf.int32, [None])
        self.returns = v1.placeholder(tf.float32, [None])
        log_policy = tf.nn.log_softmax(tf.gather(local.logits, self.cells))
        advantages = self.returns - tf.gather(local.values, self.cells)
        actor = -tf.gather(log_policy, self.moves, batch_dims=1) * tf.stop_gradient(advantages)
        critic = 0.5 * tf.square(advantages)
        entropy = -tf.reduce_sum(tf.exp(log_policy) * log_policy, axis=1)
        loss = tf.reduce_sum(actor + critic - 0.01 * entropy)
        self.learn = applier.apply_gradients(shared.variables, tf.gradients(loss, local.variables))

    def play(self, session: v1.Session) -> float:
        """Plays one episode, learns from it, and returns its reward."""
        session.run(self.synchronise)
        chance_of_right = session.run(self.chance_of_right)
        cell, cells, moves = 0, [], []
        while cell < CELLS - 1 and len(moves) < MOVES_PER_EPISODE:
            right = int(self.random.random() < chance_of_right[cell])
            cells.append(cell)
            moves.append(right)
            cell = cell + 1 if right else max(cell - 1, 0)
        reward = float(cell == CELLS - 1)
        returns = reward * DISCOUNT ** np.arange(len(moves))[::-1]
        session.run(self.learn, {self.cells: cells, self.moves: moves, self.returns: returns})
        return reward


def main() -> None:
    with tf.Graph().as_default():
        v1.set_random_seed(0)
        shared = Network("shared")
        applier = estkit.RMSPropApplier(learning_rate=0.01, decay=0.99, epsilon=0.01)
        workers = [Worker(index, shared, applier) for index in range(THREADS)]
        rewards: list[float] = []
        with v1.Session() as session, ThreadPoolExecutor(THREADS) as threads:
            session.run(v1.global_variables_initializer())

            def work(worker: Worker) -> None:
                for _ in range(EPISODES_PER_THREAD):
                    rewards.append(worker.play(session))

            list(threads.map(work, workers))
    print(
        json.dumps({"first_reward": np.mean(rewards[:20]), "last_reward": np.mean(rewards[-100:])})
    )


if __name__ == "__main__":
    main()
