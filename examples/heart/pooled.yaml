# FLamby's pooled baseline on Fed-Heart-Disease: read `pooled_accuracy` in runs.csv.
name: heart-pooled
data: {source: fed_heart_disease, normalise: pooled}
model: {name: linear}
# FLamby trains one logit at 0.001. Two logits move apart twice as fast, so the rate is halved.
training: {rounds: 50, batch_size: 4, optimizer: adam, optimizer_state: keep, lr: 0.0005}
baselines: [pooled]
seeds: [0, 1, 2, 3, 4]
