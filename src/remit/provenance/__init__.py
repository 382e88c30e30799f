"""Who vouches for the values that steer a call, and what data the call would carry out. Nothing here is stored."""
