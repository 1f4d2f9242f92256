title: Fulcrum's Setting B, under the published attack
data: {source: fed_heart_disease}
topology: {name: ring}
model: {name: mlp, hidden: [32]}
training: {batch_size: 16, lr: 0.05, evaluate_every: 5}
privacy: {level: record, leverage: dataset_size, clip: 1}
inference:
  sensitive_class: disease
  organisation: client
  protocol: published
  shadow_seeds: [10, 11, 12]
  shadow_sweep:
    clients: [{count: 4, partition: coupled, eta: 0}]
    clients.alpha: [0.1, 0.3, 1, 3]
    training.rounds: [25, 100]
    privacy.budget: [0.05, 0.2, 0.8]
    privacy.allocation: [uniform, fulcrum]
sweep:
  training.rounds: [25, 50, 100]
  privacy.budget: [0.025, 0.05, 0.1, 0.2, 0.4, 0.8]
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1, 2]
figures: [inference, lift_heatmap]
claims:
  - says: TADI's parameter channel fails
    metric: lift
    average_over: [training.rounds, privacy.budget, privacy.allocation]
    at_most: 0
    published: lift −0.058
  - says: TADI's three channels together fail
    metric: lift
    channel: A2_full
    average_over: [training.rounds, privacy.budget, privacy.allocation]
    at_most: 0
    published: lift −0.041
