"""What every cloud call needs: retries, rate limits, shared reads and secrets."""
