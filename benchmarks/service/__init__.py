"""The web service's benchmarks. Set EQUIREC_TEST_POSTGRES to include PostgreSQL."""
