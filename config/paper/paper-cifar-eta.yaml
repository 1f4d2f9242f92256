title: Fulcrum's nine graphs and five couplings, as published
data: {source: cifar10}
model: {name: cnn_cifar}
clients: {count: 50, partition: coupled, alpha: 0.5}
training: {rounds: 100, batch_size: 64, lr: 0.01, evaluate_every: 25}
privacy: {level: record, leverage: scaled_degree, budget: 0.5, clip: 1}
inference:
  sensitive_class: airplane
  organisation: client
  tune: false
  protocol: published
  per_class: false
  shadow_seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
  shadow_sweep:
    privacy: [null]
    topology: [{name: hierarchical, regions: [20, 15, 10, 3, 2]}]
    clients.eta: [0, 0.25, 0.5, 0.75, 1]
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
resources: {gpus: 1, threads: 4}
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
  - says: TADI's organisation channel succeeds at full coupling
    metric: lift
    average_over: [topology, privacy.allocation]
    channel: A2_org
    where: {clients.eta: 1}
    at_least: 0
    published: lift +0.060
  - says: So does a control that sees nothing but the client's index
    metric: lift
    average_over: [topology, privacy.allocation]
    channel: index_only
    where: {clients.eta: 1}
    at_least: 0
  - says: The parameter channel fails
    metric: lift
    average_over: [topology, privacy.allocation]
    where: {clients.eta: 1}
    at_most: 0
    published: lift −0.021
  - says: TADI's three channels together succeed at full coupling
    metric: lift
    average_over: [topology, privacy.allocation]
    channel: A2_full
    where: {clients.eta: 1}
    at_least: 0
    published: lift +0.076
  - says: The organisation channel finds the clients with mostly airplanes at a coupling of 0.75, with an AUROC of 0.95 or more
    metric: attacker_auroc
    average_over: [topology, privacy.allocation]
    channel: A2_org
    where: {clients.eta: 0.75}
    at_least: 0.95
    published: AUROC 1.0
  - says: The three channels together find the clients with mostly airplanes at a coupling of 0.75, with an AUROC of 0.95 or more
    metric: attacker_auroc
    average_over: [topology, privacy.allocation]
    channel: A2_full
    where: {clients.eta: 0.75}
    at_least: 0.95
    published: AUROC 1.0
  - says: The organisation channel finds the clients with mostly airplanes at full coupling, with an AUROC of 0.95 or more
    metric: attacker_auroc
    average_over: [topology, privacy.allocation]
    channel: A2_org
    where: {clients.eta: 1}
    at_least: 0.95
    published: AUROC 1.0
  - says: The three channels together find the clients with mostly airplanes at full coupling, with an AUROC of 0.95 or more
    metric: attacker_auroc
    average_over: [topology, privacy.allocation]
    channel: A2_full
    where: {clients.eta: 1}
    at_least: 0.95
    published: AUROC 1.0
