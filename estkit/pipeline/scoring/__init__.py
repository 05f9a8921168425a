"""What a trained model gets right: its metrics, its predictions row by row, and their doubts."""
