name: edge_feedback
