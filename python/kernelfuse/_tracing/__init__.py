"""The traced array, and the stand-ins and guards for all that a traced function reaches."""
