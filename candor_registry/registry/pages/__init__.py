"""What people see in MLflow, kept in agreement with the gate. The gate reads none of it."""
