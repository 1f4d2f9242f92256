title: Fulcrum's gap on the paper's nine graphs and five couplings
# The gap follows from the graph, the rounds, the batch size, the clip and the budget, which are
# Setting C's. So any data of ten classes will do, and one seed.
data: {source: digits, test_samples: 50}
model: {name: linear}
clients: {count: 50, partition: coupled, alpha: 0.5}
training: {rounds: 100, batch_size: 64, lr: 0.1, evaluate_every: 100}
privacy: {level: record, leverage: scaled_degree, budget: 0.5, clip: 1, allocation: fulcrum}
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
seeds: [0]
figures: [gap]
