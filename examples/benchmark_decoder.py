"""Is a smoothed least-squares decoder better than ReFIT? See docs/benchmark-your-decoder.md."""

import numpy as np

from bmigym.bench.suites.run import run_suite


class SmoothedLeastSquares:
    def fit(self, recording):
        self.mean = recording.counts.mean(axis=0)
        self.weights = np.linalg.lstsq(recording.counts - self.mean, recording.velocity)[0]

    def reset(self, runs):
        self.velocity = np.zeros((runs, 2))

    def step(self, counts, cursor):
        self.velocity = 0.6 * self.velocity + 0.4 * (counts - self.mean) @ self.weights
        return self.velocity


if __name__ == "__main__":
    print(
        run_suite("quick", [SmoothedLeastSquares], only=True, out="results/example", restart=True)
    )
    print("The plots are in results/example/report.html.")
