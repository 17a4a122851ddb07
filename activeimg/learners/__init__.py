"""Training: the LightningDataModule, and one LightningModule per algorithm."""
