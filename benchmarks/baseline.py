"""What cross-validation's baseline scores on a run's own split: python benchmarks/baseline.py RUN DATA"""

import argparse

import polyact
from polyact.data.loading import examine
from polyact.inference.evaluation.test_set import choose_tests
from polyact.studies.crossval.baseline import score_baseline

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    options = parser.parse_args()
    recognizer = polyact.load(options.model)
    corpus, _ = examine(recognizer.test_set(options.data).listed, recognizer.model.reading)
    tests = choose_tests(recognizer.trained, corpus)
    baseline = score_baseline(tests, recognizer.score(tests), seed=0)
    print(f"Clips {baseline.clip_accuracy:.1%}, without copies {baseline.unseen_accuracy:.1%}")
    print(f"Takes {baseline.take_accuracy:.1%}")
    if baseline.frames and baseline.events:
        print(f"Frame macro F1 {baseline.frames.macro_f1:.3f}, event F1 {baseline.events.at(0.5)['f1']:.3f}")
