title: Fulcrum's nine graphs and five couplings, on frozen features
data: {source: cifar10, subset: available, train_samples: 5000, test_samples: 1000}
model: {name: linear, backbone: timm/resnet18.a1_in1k, backbone_size: 128, components: 32}
clients: {count: 50, partition: coupled, alpha: 0.5}
# Ten times the published rate, since a round here has about a tenth of the steps.
training: {rounds: 100, batch_size: 64, lr: 0.1, evaluate_every: 25}
privacy: {level: record, leverage: scaled_degree, budget: 0.5, clip: 1}
sweep:
  topology:
    - {name: ring}
    - {name: line}
    - {name: hierarchical, regions: [20, 15, 10, 3, 2]}
    - {name: erdos_renyi, p: 0.3}
    - {name: erdos_renyi, p: 0.5}
    - {name: erdos_renyi, p: 0.7}
    - {name: barabasi_albert, m: 4}
    - {name: barabasi_albert, m: 2}
    - {name: star}
  topology.seed: [12345]
  clients.eta: [0, 0.25, 0.5, 0.75, 1]
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1, 2]
figures: [score, gap, allocation_effect]
claims:
  - says: Fulcrum's allocation has a lower score K* than uniform noise
    metric: k_star
    average_over: [topology, clients.eta]
    where: {privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
    published: lower in every cell, by up to 1.196
  - says: It costs at most half a point of accuracy
    metric: client_mean_accuracy
    average_over: [topology, clients.eta]
    where: {privacy.allocation: fulcrum}
    equivalent_to: {privacy.allocation: uniform}
    margin: 0.005
    published: equivalent, p < 0.01
  - says: It gives the worst-placed site a better ε
    metric: epsilon
    average_over: [topology, clients.eta]
    where: {privacy.allocation: fulcrum}
    better_than: {privacy.allocation: uniform}
