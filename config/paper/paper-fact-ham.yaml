title: FACT on HAM10000, as published
data: {source: ham10000, split_by: image, augment: [hflip, vflip, rotate, jitter]}
clients: {count: 10}
model: {name: resnet50}
training:
  epochs: 50
  local_steps: 6
  batch_size: 128
  optimizer: adam
  lr: 1e-3
  optimizer_state: keep
  class_weights: complement
incentives: {name: fact, cost: 7.79e-07, k: 1}
seeds: [0, 1, 2]
resources: {gpus: 1, threads: 4}
claims:
  - says: Under FACT, agents' net cost is at least 4 times lower than their loss alone
    metric: loss_ratio
    at_least: 4
    published: 2.68 times
  - says: That still holds when both stop at the round chosen by validation
    metric: selected_loss_ratio
    at_least: 4
    published: 2.03 times
