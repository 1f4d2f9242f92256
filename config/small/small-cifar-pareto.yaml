title: Fulcrum's Setting C, on frozen features
data: {source: cifar10, subset: available, train_samples: 5000, test_samples: 1000}
model: {name: linear, backbone: timm/resnet18.a1_in1k, backbone_size: 128, components: 32}
clients: {count: 50, partition: coupled, alpha: 0.5, eta: 0.5}
# Ten times the published rate, since a round here has about a tenth of the steps.
training: {batch_size: 64, lr: 0.1, evaluate_every: 25}
privacy: {level: record, leverage: scaled_degree, clip: 1}
topology: {name: hierarchical, regions: [20, 15, 10, 3, 2]}
sweep:
  training.rounds: [25, 50, 100]
  privacy.budget: [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1, 2]
figures: [final_accuracy, score, gap, allocation_effect]
claims:
  - says: Fulcrum's allocation has a lower score K* than uniform noise
    metric: k_star
    average_over: [training.rounds, privacy.budget]
    where: {privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
    published: lower in every cell, by up to 0.422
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
