title: FACT with free riders on HAM10000, as published
data: {source: ham10000, split_by: image, augment: [hflip, vflip, rotate, jitter]}
clients: {count: 10}
model: {name: resnet50}
training:
  epochs: 50
  local_steps: 6
  batch_size: 64
  optimizer: adam
  lr: 1e-3
  optimizer_state: keep
  class_weights: complement
incentives: {name: fact, cost: 7.79e-07, k: 1, cost_spread: 0.1}
free_riders: {share: 0.25}
sweep:
  free_riders.clients: [0, 1, 4, 8]
seeds: [0, 1, 2]
resources: {gpus: 1, threads: 4}
claims:
  - says: With 8 free riders of 10, FACT still lowers the agents' net cost
    metric: loss_ratio
    where: {free_riders.clients: 8}
    at_least: 1
    published: 1.82 times
  - says: Without an audit, a free rider gains nothing by joining
    metric: rider_net_gain
    where: {free_riders.clients: 4}
    at_most: 0
  - says: Where costs differ, no agent gains by misreporting its cost
    metric: misreport_gain
    at_most: 0
    published: honesty is optimal for an agent who believes that it is the median, which is not assumed here
