config_version: 4.0
config_variables_file_path: uncommitted/config_variables.yml
plugins_directory: plugins/
stores:
  dc_expectations:
    module_name: dc_expectations
    class_name: PluginLoader
  expectations_store:
    class_name: ExpectationsStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: expectations/
  validation_results_store:
    class_name: ValidationResultsStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: uncommitted/validations/
  checkpoint_store:
    class_name: CheckpointStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      suppress_store_backend_id: true
      base_directory: checkpoints/
  validation_definition_store:
    class_name: ValidationDefinitionStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: validation_definitions/
expectations_store_name: expectations_store
validation_results_store_name: validation_results_store
checkpoint_store_name: checkpoint_store
data_docs_sites:
  local_site:
    class_name: SiteBuilder
    show_how_to_buttons: true
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: uncommitted/data_docs/local_site/
    site_index_builder:
      class_name: DefaultSiteIndexBuilder
fluent_datasources:
  lake:
    type: dc_expectations.dask
    id: c930598d-8d49-4fe4-b6d9-6f6de41f5482
    assets:
      frames:
        type: dataframe
        id: c5c39ce6-3156-4731-b531-5db9e0b9bdcf
        batch_metadata: {}
      days:
        type: parquet
        id: 05d1af98-fedc-4d72-88bc-1e47aaf24443
        batch_metadata: {}
        path: lake/day={day}
      exports:
        type: csv
        id: 4fbba11f-bca6-4131-be68-b82372f5fd21
        batch_metadata: {}
        batch_definitions:
          daily:
            id: 7175c42a-ea04-46b7-a559-81f081cbb4f9
            partitioner:
        path: '{day}.csv'
        dtype:
          discount: str
analytics_enabled:
data_context_id: bd5a4c94-cff7-4ed7-a727-78b5ad3f2af6
