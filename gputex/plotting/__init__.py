"""Every picture that gputex draws. Matplotlib is loaded only when one is drawn."""
