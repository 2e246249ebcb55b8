"""One of two ranks over gloo. Its arguments are the rank and a file at which the two meet."""

import json
import sys
from datetime import timedelta

import torch
from training_logs import NAMES, VALID, sigmoid

from ctrmetrics.integrations.torchmetrics import CTRMetrics

SCORES = sigmoid(VALID.X[:, 0])
POOLED = ["auc", "average_precision", "log_loss"]


def update(metrics, rows):
    for part in torch.arange(len(SCORES))[rows].split(200):
        columns = SCORES, VALID.y, VALID.users, VALID.weights
        preds, target, users, weight = (torch.from_numpy(each)[part] for each in columns)
        metrics.update(preds, target, groups=users, weight=weight)
    return metrics


def numbers(values):
    return {key: value.item() for key, value in values.items()}


def main(rank, meeting):
    torch.distributed.init_process_group(
        "gloo", f"file://{meeting}", timedelta(seconds=120), world_size=2, rank=rank
    )
    own, found = slice(1100, None) if rank else slice(1100), {}
    found["grouped"] = numbers(update(CTRMetrics(NAMES), own).compute())
    found["pooled"] = numbers(update(CTRMetrics(POOLED), own).compute())
    idle = CTRMetrics(NAMES)
    found["one idle"] = numbers((idle if rank else update(idle, slice(None))).compute())

    twice = update(CTRMetrics(NAMES), slice(rank, 700, 2))
    twice.compute()
    found["computed twice"] = numbers(update(twice, slice(700 + rank, None, 2)).compute())

    stepwise = CTRMetrics(POOLED, dist_sync_on_step=True)
    found["step"] = numbers(stepwise(SCORES[own], VALID.y[own], weight=VALID.weights[own]))
    alone = numbers(update(CTRMetrics(POOLED, sync_on_compute=False), own).compute())
    torch.distributed.destroy_process_group()
    print(json.dumps([found, alone]))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
