//! The throwaway cluster.
