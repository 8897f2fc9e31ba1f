"""Model cards, and publishing models and Spaces to the Hugging Face Hub."""
