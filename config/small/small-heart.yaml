title: Fulcrum's Setting B, under an attacker with matched shadows
data: {source: fed_heart_disease}
topology: {name: ring}
model: {name: mlp, hidden: [32]}
training: {batch_size: 16, lr: 0.05, evaluate_every: 5}
privacy: {level: record, leverage: dataset_size, clip: 1}
inference: {sensitive_class: disease, organisation: client, tune: false}
sweep:
  training.rounds: [25, 50, 100]
  privacy.budget: [0.025, 0.05, 0.1, 0.2, 0.4, 0.8]
  privacy.allocation: [uniform, fulcrum]
seeds: [0, 1, 2]
figures: [final_accuracy, score, gap, allocation_effect, inference, lift_heatmap, lift_against_score]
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
  - says: Its noise hides a site's share of disease from TADI
    metric: lift
    average_over: [training.rounds, privacy.budget]
    where: {privacy.allocation: fulcrum}
    at_most: 0
    published: lift −0.058, with shadows that do not match
