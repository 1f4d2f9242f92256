title: Fulcrum's Setting A, as published
data: {source: fed_isic2019, augment: [crop, hflip]}
topology: {name: hierarchical, regions: [2, 2, 2], mixing: regions}
model: {name: cnn_isic}
training: {batch_size: 32, lr: 0.01, evaluate_every: 5}
privacy: {level: record, leverage: dataset_size, clip: 1}
sweep:
  training.rounds: [25, 50, 100]
  privacy.budget: [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1, 2]
resources: {gpus: 1, threads: 4}
claims:
  - says: Fulcrum's allocation has a lower score K* than uniform noise
    metric: k_star
    average_over: [training.rounds, privacy.budget]
    where: {privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
    published: lower in every cell, by up to 1.967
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
