title: What sets the sign of TADI's parameter channel on Setting C?
clients: {count: 50, partition: coupled, alpha: 0.5, eta: 1}
privacy: {level: record, leverage: scaled_degree, budget: 0.5, clip: 1, allocation: fulcrum}
topology: {name: hierarchical, regions: [20, 15, 10, 3, 2]}
inference:
  sensitive_class: airplane
  organisation: client
  tune: false
  protocol: published
  shadow_seeds: [10, 11, 12]
arms:
  Frozen features:
    data: {source: cifar10, subset: available, train_samples: 5000, test_samples: 1000}
    model: {name: linear, backbone: timm/resnet18.a1_in1k, backbone_size: 128, components: 32}
    training: {rounds: 100, batch_size: 64, lr: 0.1, evaluate_every: 25}
    inference.shadow_seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
  Narrow CNN:
    data: {source: cifar10, subset: available, train_samples: 2500, test_samples: 50}
    model: {name: cnn, channels: [8, 16, 32]}
    training: {rounds: 10, batch_size: 64, lr: 0.1, evaluate_every: 10}
sweep:
  inference.per_class: [false, true]
  inference.shadow_sweep:
    - {privacy: [null], clients.eta: [0, 0.25, 0.5, 0.75, 1]}
    - {clients.eta: [0, 0.25, 0.5, 0.75, 1]}
labels:
  inference.per_class: Per-class features
  inference.shadow_sweep: Shadows
  "privacy=[none], clients.eta=[0, 0.25, 0.5, 0.75, 1]": shadows without DP
  "clients.eta=[0, 0.25, 0.5, 0.75, 1]": shadows under DP
seeds: [0, 1, 2, 3, 4]
figures: [inference]
