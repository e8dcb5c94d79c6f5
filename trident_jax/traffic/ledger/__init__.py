"""The ledger: WIM rows paired with their crossings, screened, and kept as a site's history."""
