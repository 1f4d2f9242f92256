"""Write visits.csv: random numbers in the shape of a hospital table. No row is a real person."""

from pathlib import Path

import numpy as np
import pandas as pd

PATIENTS = {"Zürich": 200, "007": 80, "NA": 40, "Day clinic": 20}

rng = np.random.default_rng(0)
hospital = np.repeat(list(PATIENTS), list(PATIENTS.values()))
patient = np.repeat(np.arange(len(hospital)), rng.integers(1, 3, len(hospital)))
rows = len(patient)
visits = pd.DataFrame(
    {
        "patient_id": [f"P{number:03}" for number in patient],
        "hospital": hospital[patient],
        "age": rng.integers(30, 90, len(hospital))[patient],
        "creatinine": rng.normal(1.1, 0.25, rows).round(2),
        "admission": rng.choice(["emergency", "planned", "transfer"], rows),
    }
)
risk = (visits.age - 60) / 15 + 4 * (visits.creatinine - 1.1) + (visits.admission == "emergency")
# One site has a single outcome, and so no AUROC.
readmitted = (risk + rng.logistic(size=rows) > 1) & (visits.hospital != "Day clinic")
visits["readmitted"] = np.where(readmitted, "yes", "no")
visits.loc[rng.random(rows) < 0.05, "creatinine"] = np.nan
visits.to_csv(Path(__file__).with_name("visits.csv"), index=False)
