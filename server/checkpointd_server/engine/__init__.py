"""Every rule of the contract, written once over any store."""
