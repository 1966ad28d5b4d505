"""Google Cloud: service accounts, addresses, GKE clusters and node pools."""
