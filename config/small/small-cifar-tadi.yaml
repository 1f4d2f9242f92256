title: TADI on Setting C, with matched shadows
data: {source: cifar10, subset: available, train_samples: 5000, test_samples: 1000}
model: {name: linear, backbone: timm/resnet18.a1_in1k, backbone_size: 128, components: 32}
clients: {count: 50, partition: coupled, alpha: 0.5}
# Ten times the published rate, since a round here has about a tenth of the steps.
training: {rounds: 100, batch_size: 64, lr: 0.1, evaluate_every: 25}
privacy: {level: record, leverage: scaled_degree, budget: 0.5, clip: 1, allocation: fulcrum}
topology: {name: hierarchical, regions: [20, 15, 10, 3, 2]}
inference: {sensitive_class: airplane, organisation: client, tune: false, shadow_runs: 10}
sweep:
  clients.eta: [0, 0.25, 0.5, 0.75, 1]
seeds: [0, 1, 2]
figures: [inference, lift_heatmap, auroc_heatmap]
claims:
  - says: Fulcrum's noise hides a client's share of airplanes from the parameter channel
    metric: lift
    at_most: 0
    published: lift −0.021 at full coupling, with shadows that do not match
