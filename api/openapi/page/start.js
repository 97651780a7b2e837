globalThis.SwaggerUIBundle({
  url: '/openapi.json',
  dom_id: '#reference',
  deepLinking: true,
  // The page renders only the operations in view, so the browser's search cannot find the others.
  filter: true,
  displayOperationId: true,
  defaultModelExpandDepth: 2,
  // The default sends the document's URL to validator.swagger.io.
  validatorUrl: null,
});
