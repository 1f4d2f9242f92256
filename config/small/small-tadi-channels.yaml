title: TADI's channels on Setting B, against Setting C at full coupling on frozen features
arms:
  Setting B:
    data: {source: fed_heart_disease}
    topology: {name: ring}
    model: {name: mlp, hidden: [32]}
    training: {rounds: 100, batch_size: 16, lr: 0.05, evaluate_every: 5}
    privacy: {level: record, leverage: dataset_size, budget: 0.4, clip: 1, allocation: fulcrum}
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
  Setting C:
    data: {source: cifar10, subset: available, train_samples: 5000, test_samples: 1000}
    model: {name: linear, backbone: timm/resnet18.a1_in1k, backbone_size: 128, components: 32}
    # Ten times the published rate, since a round here has about a tenth of the steps.
    training: {rounds: 100, batch_size: 64, lr: 0.1, evaluate_every: 25}
    clients: {count: 50, partition: coupled, alpha: 0.5, eta: 1}
    privacy: {level: record, leverage: scaled_degree, budget: 0.5, clip: 1, allocation: fulcrum}
    topology: {name: hierarchical, regions: [20, 15, 10, 3, 2]}
    inference:
      sensitive_class: airplane
      organisation: client
      tune: false
      protocol: published
      per_class: false
      shadow_seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
      shadow_sweep:
        privacy: [null]
        clients.eta: [0, 0.25, 0.5, 0.75, 1]
seeds: [0, 1, 2]
figures: [inference]
