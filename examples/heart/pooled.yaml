# FLamby's pooled baseline on Fed-Heart-Disease: read `pooled_accuracy` in runs.csv.
name: heart-pooled
data: {source: fed_heart_disease, normalise: pooled}
model: {name: "logistic.py:build"}
training: {rounds: 50, batch_size: 4, optimizer: adam, optimizer_state: keep, lr: 0.001}
baselines: [pooled]
seeds: [0, 1, 2, 3, 4]
