"""The loops behind `recurrent_layer`. All of them take and give time-major tensors."""
