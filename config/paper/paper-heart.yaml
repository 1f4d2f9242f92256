title: Fulcrum's Setting B, as published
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
claims:
  - says: Fulcrum's allocation has a lower score K* than uniform noise
    metric: k_star
    average_over: [training.rounds, privacy.budget]
    where: {privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
    published: lower in every cell, by up to 0.628
  - says: It costs at most half a point of accuracy
    metric: client_mean_accuracy
    average_over: [training.rounds, privacy.budget]
    where: {privacy.allocation: fulcrum}
    equivalent_to: {privacy.allocation: uniform}
    margin: 0.005
    published: equivalent, p < 0.01
  - says: It gives the worst-placed site a better ε
    metric: epsilon
    average_over: [training.rounds, privacy.budget]
    where: {privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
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
