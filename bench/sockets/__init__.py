"""Live streams over WebSocket, beside the same over gRPC."""
