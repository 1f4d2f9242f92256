name: stored
data: {source: table, path: visits.csv, label: readmitted, site: hospital, patient: patient_id}
model: {name: linear}
training: {rounds: 3}
privacy: {epsilon: 3}
seeds: [0, 1]
claims:
  - {says: It beats chance, metric: auroc, at_least: 0.5}
