// Cedar denies whatever no policy permits. This permit leaves each call to the Grant.
// Add your own `forbid` policies in other files of this folder, then run `remit policy check`.
permit (principal, action, resource);

// For example, to be asked before any migration is changed:
//
// @hold("Migrations need a second look")
// forbid (principal, action == Action::"file.write", resource)
// when { context.target like "*/migrations/*" };
